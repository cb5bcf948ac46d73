from pathlib import Path

import pytest

FILES = {
    "prices.csv": "sku,brand,price\n007,Ferrant Tools,24.90\n008,BOLT,3.00\n009,Ferant,7.50\n",
    "brands.csv": "id,name,synonyms\n1,Ferrant,Ferrant Tools\n2,Bolt,\n",
    "pipeline.xml": """<pipeline>
        <param name="feed" default="prices.csv"/>
        <dimension name="Brand" from="brands.csv"/>
        <source from="${feed}"/>
        <match field="brand" dimension="Brand"/>
        <load to="out/prices" mode="auto-correct" key="sku"/>
    </pipeline>""",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    return tmp_path
