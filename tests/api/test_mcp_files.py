"""Files in and out of `execute_python`."""

import base64
import json

from tests.support.calling import mcp_client

PNG = b"\x89PNG\r\n\x1a\n"


async def execute(service, code, **arguments):
    async with mcp_client(f"{service.url}/mcp") as client:
        return await client.call_tool("execute_python", {"code": code, **arguments})


def listed(result):
    return {file["name"]: file for file in json.loads(result.content[0].text)["files"]}


async def test_a_file_goes_in_and_a_chart_comes_back_once_as_an_image(with_packages):
    code = "import pandas as pd\nusage = pd.read_csv('usage.csv')\nusage.plot()\nusage.kwh.sum()"
    result = await execute(with_packages, code, files=[{"name": "usage.csv", "text": "kwh\n1\n2"}])
    text, image = result.content
    picture = base64.b64decode(image.data)
    assert (image.mime_type, picture[:8]) == ("image/png", PNG)
    assert json.loads(text.text) == {
        "success": True,
        "return_value": 3,
        "files": [{"name": "figure-1.png", "media_type": "image/png", "size": len(picture)}],
    }
    assert result.structured_content is None


async def test_pictures_take_700_kb_in_all(service):
    code = f"""
for name, size in dict(a=400_000, b=400_000, c=300_000, d=8).items():
    with open(name + ".png", "wb") as file:
        file.write({PNG!r}.ljust(size))
with open("e.png", "w") as file:
    file.write("no picture")
"""
    result = await execute(service, code)
    assert [len(base64.b64decode(block.data)) for block in result.content[1:]] == [400_000, 300_000]
    files = listed(result)
    assert [name for name in files if "not_shown" in files[name]] == ["b.png", "d.png", "e.png"]
    assert len(result.model_dump_json()) < 1_000_000


async def test_small_text_is_embedded_and_the_rest_is_named_even_after_an_exception(service):
    code = """
from pathlib import Path
Path("café 1.csv").write_bytes(Path("in.bin").read_bytes())
Path("large.txt").write_text("x" * 32_001)
Path("latin.txt").write_bytes(b"\\xe9")
1 / 0
"""
    sent = [{"name": "in.bin", "content": base64.b64encode("é,1\r\n".encode()).decode()}]
    result = await execute(service, code, files=json.dumps(sent))
    _, embedded = result.content
    resource = embedded.resource
    assert (resource.uri, resource.text) == ("file:///caf%C3%A9%201.csv", "é,1\r\n")
    sizes = {name: (file["size"], "not_shown" in file) for name, file in listed(result).items()}
    assert sizes == {"café 1.csv": (6, False), "large.txt": (32_001, True), "latin.txt": (1, True)}
    assert result.is_error
    assert result.structured_content["files"] == list(listed(result).values())


async def test_a_bad_file_is_an_error_that_the_model_can_read(service):
    result = await execute(service, "1", files=[{"name": "a", "content": "not Base64!"}])
    assert result.is_error
    assert result.content[0].text.startswith("files.0.content: it is not Base64")
