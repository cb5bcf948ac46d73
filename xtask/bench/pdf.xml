<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="file"/>
  <source from="${dir}/${file}" decimal=".">
    <extract>
      <field name="invoice" left="378pt"/>
      <field name="customer" top="1" left="120pt" right="330pt"/>
      <field name="date" top="1" left="378pt" type="date"/>
    </extract>
    <goto lines="3"/>
    <repeat>
      <while right="108pt" empty="false"/>
      <extract detail="items">
        <field name="item" right="108pt"/>
        <field name="description" left="132pt" right="312pt"/>
        <field name="qty" left="312pt" right="348pt" type="integer"/>
        <field name="amount" left="348pt" type="decimal(12,2)"/>
      </extract>
      <goto lines="1"/>
    </repeat>
  </source>
  <load detail="items" with="invoice,customer,date" to="${out}" mode="replace"/>
</pipeline>
