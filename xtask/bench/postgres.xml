<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="database"/>
  <source from="${dir}/changes.csv">
    <field name="price" type="decimal(12,2)"/>
    <field name="qty" type="integer"/>
  </source>
  <load to="${database}#t" mode="auto-correct"/>
</pipeline>
