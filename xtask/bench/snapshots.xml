<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="days"/>
  <source from="${dir}/snapshots/2026-03-0${days}.csv" as-of="%Y-%m-%d" as-of-into="valid_from">
    <field name="price" type="decimal(12,2)"/>
    <field name="qty" type="integer"/>
    <field name="updated" type="date"/>
  </source>
  <load to="${out}" mode="history" key="sku" valid-from="valid_from" delete-missing="true"/>
</pipeline>
