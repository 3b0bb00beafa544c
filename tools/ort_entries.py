"""Prints ENTRY(NAME) for each member of OrtApi, given ONNX Runtime's C header.

ort/table.cpp checks the count.
"""

import re
import sys
from pathlib import Path

FORMS = re.compile(
    r"ORT_API2_STATUS\(\s*(\w+)|ORT_CLASS_RELEASE\(\s*(?P<released>\w+)|ORT_API_T\([^,]+,\s*(\w+)|ORT_API_CALL\s*\*\s*(\w+)"
)


def entry_names(header: str) -> list[str]:
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", header, flags=re.DOTALL)
    members = code.split("struct OrtApi {")[1].split("\n};")[0].split(";")
    found = [match for member in members if (match := FORMS.search(member))]
    return [("Release" if match["released"] else "") + match[match.lastindex or 0] for match in found]


if __name__ == "__main__":
    print(*(f"ENTRY({name})" for name in entry_names(Path(sys.argv[1]).read_text("utf-8"))), sep="\n")
