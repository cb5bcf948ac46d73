<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="values"/>
  <param name="feed"/>
  <dimension name="Name" from="${dir}/${values}"/>
  <source from="${dir}/${feed}"/>
  <match field="name" dimension="Name"/>
  <load to="${out}" mode="replace"/>
</pipeline>
