<!-- Plain names are paths in both XML and JSON. -->
<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="file"/>
  <source from="${dir}/${file}" each="invoice" decimal=".">
    <extract>
      <field name="invoice" path="number"/>
      <field name="customer"/>
      <field name="date" type="date"/>
    </extract>
    <repeat each="line">
      <extract detail="items">
        <field name="item"/>
        <field name="description"/>
        <field name="qty" type="integer"/>
        <field name="amount" type="decimal(12,2)"/>
      </extract>
    </repeat>
  </source>
  <load detail="items" with="invoice,customer,date" to="${out}" mode="replace"/>
</pipeline>
