<pipeline state="${out}.state">
  <param name="dir"/>
  <param name="out"/>
  <param name="feed"/>
  <dimension name="Brand" from="${dir}/brand.csv"/>
  <dimension name="Category" from="${dir}/category.csv"/>
  <source from="${dir}/${feed}" quote=""/>
  <match field="brand" dimension="Brand" unmatched="generate" remove="true"/>
  <match field="category" dimension="Category" remove="true"/>
  <load to="${out}" mode="replace"/>
</pipeline>
