import re
import shutil
import subprocess

import venvs
from copies import ENVIRONMENT, PYTORCH, ROOT, ShellCase, by_cmake, for_training, only_long, usual


class Installed(ShellCase):
    def start_and_train(self, kind, **variables):
        """Returns the libraries that the new stage links."""
        self.shell(f"flowrun new-stage my_{kind} --kind {kind} --out {kind}")
        self.shell(f"cmake -S {kind} -B {kind}/build && cmake --build {kind}/build", **variables)
        self.assertIn("100% tests passed", self.shell(f"ctest --test-dir {kind}/build --output-on-failure"))
        self.shell(f"flowrun {kind}/graph.toml --set size=64 --stop-after 2", LD_DEBUG="libs", LD_DEBUG_OUTPUT="loader")
        loaded = "".join(file.read_text() for file in self.folder.glob("loader.*"))
        self.assertIn(f"{kind}/build/my_{kind}.so", loaded)
        self.assertNotIn(str(ROOT), loaded)
        command = ["x86_64-conda-linux-gnu-readelf", "-d", self.folder / f"{kind}/build/my_{kind}.so"]
        return re.findall(r"NEEDED.*\[(lib[^.]*)", subprocess.check_output(command, text=True))

    def assert_stands_alone(self, libraries):
        self.assertLessEqual(set(libraries), {"libc", "libm", "libgcc_s", "libstdc++", "libpthread"})

    def test_cmake_install_can_be_moved(self):
        self.use(by_cmake())
        for kind in ("reader", "c"):
            self.assert_stands_alone(self.start_and_train(kind))

    def test_cmake_installs_the_python_package(self):
        self.use()
        loop = "import flowrun; print(flowrun.__file__, next(iter(flowrun.Loader('builtin:ssd_voc')))['image'].shape)"
        printed = self.shell(f'{ENVIRONMENT}/bin/python -c "{loop}"', PYTHONPATH=str(by_cmake().parent / "python"))
        self.assertIn(f"{by_cmake().parent}/python/flowrun/__init__.py (16, 3, 256, 256)", printed)

    @only_long
    def test_the_wheel_trains_with_stages_of_the_users(self):
        self.use_alone(for_training())
        self.assert_stands_alone(self.start_and_train("pixels"))
        self.assertIn("libtorch_cpu", self.start_and_train("model"))
        (self.folder / "none").mkdir()
        refusal = self.shell("flowrun stages model/build/my_model.so", status=2, FLOWRUN_TORCH="none")
        self.assertRegex(refusal, r"needs PyTorch [0-9.]+, and .*/none holds none\n  set FLOWRUN_TORCH")

    @only_long
    def test_pip_builds_from_a_git_url(self):
        """From the last commit, and with no installer of conda's."""
        venv = venvs.create("3.12", venvs.packages_of(PYTORCH))
        venvs.install(
            venv, f"flowrun[train] @ git+file://localhost{ROOT}", "cmake", "ninja", FLOWRUN_INSTALLER="rattler"
        )
        self.use_alone(venv)
        self.assertIn("saved in", self.shell("flowrun builtin:ssd_voc --set size=64 --set run.steps=3"))
        self.assert_stands_alone(self.start_and_train("augmenter"))

    def test_clang_builds_a_stage(self):
        if not shutil.which("clang++"):
            self.skipTest("there is no clang++")
        self.use(usual()[0])
        self.assert_stands_alone(self.start_and_train("augmenter", CXX=shutil.which("clang++")))
