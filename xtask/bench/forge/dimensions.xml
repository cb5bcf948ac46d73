<!-- Writes the benchmark's dimensions as Forge files. -->
<pipeline state="${dir}/forge.state">
  <param name="dir"/>
  <dimension name="Brand" id="1" from="${dir}/brand.csv"/>
  <dimension name="Category" id="2" from="${dir}/category.csv"/>
  <load dimension="Brand" to="${dir}/brand.xml"/>
  <load dimension="Category" to="${dir}/category.xml"/>
</pipeline>
