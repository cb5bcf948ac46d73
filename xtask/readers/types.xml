<pipeline>
  <source from="types.csv">
    <field name="whole" type="integer"/>
    <field name="fraction" type="float"/>
    <field name="price" type="decimal(9,2)"/>
    <field name="long" type="decimal(38,2)"/>
    <field name="flag" type="boolean"/>
    <field name="day" type="date"/>
    <field name="moment" type="timestamp"/>
    <field name="tags" type="list(text)"/>
    <field name="weights" type="list(float)"/>
    <field name="clock" type="time"/>
  </source>
  <load to="snappy.parquet" mode="replace"/>
  <load to="zstd.parquet" mode="auto-correct" key="key" compression="zstd"/>
  <load to="delta" mode="auto-correct" key="key"/>
</pipeline>
