<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="database"/>
  <source from="${database}#t"/>
  <load to="${out}" mode="replace"/>
</pipeline>
