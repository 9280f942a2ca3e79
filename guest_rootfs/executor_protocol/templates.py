"""What a template is told as it boots. Every sandbox is a copy of one."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

TemplateName = Literal["lean", "packages"]

# Paths inside a sandbox
FOLDER = "/files"
PACKAGES = "/packages"
# The most files and folders that the working folder holds
FOLDER_ENTRIES = 1024


class Template(NamedTuple):
    packages: bool
    folder_mib: int  # The size of the working folder. The strict language has none.
    timezone: str

    def to_environment(self) -> dict[str, str]:
        packages, folder = str(int(self.packages)), str(self.folder_mib)
        return {"PACKAGES": packages, "FOLDER_MIB": folder, "TZ": self.timezone}

    @classmethod
    def from_environment(cls, variables: Mapping[str, str]) -> "Template":
        return cls(variables["PACKAGES"] == "1", int(variables["FOLDER_MIB"]), variables["TZ"])
