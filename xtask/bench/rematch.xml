<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="brands" default="brand.csv"/>
  <dimension name="Brand" from="${dir}/${brands}"/>
  <source from="${dir}/feed.csv">
    <field name="price" type="decimal(12,2)"/>
    <field name="qty" type="integer"/>
    <field name="updated" type="date"/>
  </source>
  <match field="brand" dimension="Brand"/>
  <load to="${out}" mode="replace"/>
</pipeline>
