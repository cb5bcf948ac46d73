<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="changes" default="changes.csv"/>
  <param name="vectors" default="false"/>
  <source from="${dir}/${changes}">
    <field name="price" type="decimal(12,2)"/>
    <field name="qty" type="integer"/>
  </source>
  <load to="${out}" mode="auto-correct" key="sku" ignore-nulls="true" ignore-value="N/A"
        deletion-vectors="${vectors}"/>
</pipeline>
