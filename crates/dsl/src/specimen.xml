<pipeline>
  <param name="p" default=""/>
  <dimension name="File" from="d.csv"/>
  <dimension name="Inline">
    <value name="v"><synonym>s</synonym><property name="p"/></value>
  </dimension>
  <log name="l"/>
  <rejects to="r.csv"/>

  <source from="a.csv">
    <field name="plain"/>
    <field name="amount" type="float" currency-into="currency"/>
    <field name="constant" value="c"/>
  </source>
  <source from="b.txt">
    <boundary count="2"/>
    <ignore equals="x"/>
    <property name="p"/>
    <extract><field name="located" left="1"/></extract>
    <table detail="d"><field name="cell"/></table>
    <condition>
      <when equals="x">
        <all equals="x"/>
        <any equals="x"/>
        <test equals="x"/>
        <action do="reject"/>
      </when>
      <otherwise/>
    </condition>
    <repeat>
      <while equals="x"/>
      <until equals="x"/>
      <goto lines="1"/>
      <goto equals="x"/>
    </repeat>
  </source>
  <source input="i"/>
  <source from="c.txt"><boundary on-change="true"/></source>
  <source from="d.txt"><boundary equals="x"/></source>

  <set field="f" value="1"/>
  <filter where="true"/>
  <assert test="true"/>
  <split field="f" by=","/>
  <explode field="f" to-detail="d"/>
  <unpivot keep="f" to-detail="u" name-into="n" value-into="v"/>
  <rename field="f" to="g"/>
  <drop fields="g"/>
  <lookup from="l.csv" on="f"/>
  <lookup input="i" on="f"/>
  <match field="f" dimension="File"/>
  <load to="t.parquet" mode="auto-correct"><column name="f"/></load>
  <load output="o" mode="append"/>
  <load dimension="File" to="d.parquet"/>
</pipeline>
