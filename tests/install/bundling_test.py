"""The parts of the wheel's making that need no build."""

import re
import sys
from pathlib import Path

from copies import ENVIRONMENT, ROOT, ShellCase

sys.path.append(str(ROOT / "tools/bundling"))
import wheel_backend
from elf_file import ElfFile

LIBRARY = "int old(void) { return 1; } int new(void) { return 2; }"
PROGRAM = "int old(void); int new(void); int main(void) { return old() + new(); }"


class Bundling(ShellCase):
    def test_a_program_freed_of_a_version_runs_with_a_library_that_lacks_it(self):
        self.use()

        def build_library(versions):
            (self.folder / "versions").write_text(versions)
            self.shell(f"echo '{LIBRARY}' | {gcc} -shared -fPIC -Wl,--version-script=versions -o libx.so")

        gcc = f"{ENVIRONMENT}/bin/x86_64-conda-linux-gnu-gcc -x c -"
        build_library("V1 { old; }; V2 { new; };")
        self.shell(f"echo '{PROGRAM}' | {gcc} -L. -lx -Wl,-rpath,{self.folder} -o program")
        build_library("V1 { old; new; };")
        self.assertIn("`V2' not found", self.shell("./program", status=1))
        program = ElfFile(self.folder / "program")
        self.assertEqual(program.drop_version_needs(lambda _, version: version == "V2"), {"new"})
        self.assertEqual(self.shell("./program", status=3), "")

    def test_the_train_extra_names_the_pytorch_that_the_trainer_is_built_for(self):
        folder = wheel_backend.prepare_metadata_for_build_wheel(str(self.folder))
        (torch,) = re.findall(r"torch==\S+", (ROOT / "environment-cuda.yml").read_text())
        self.assertIn(f'Requires-Dist: {torch}; extra == "train"\n', Path(self.folder, folder, "METADATA").read_text())
