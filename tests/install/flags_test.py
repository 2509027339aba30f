from copies import ROOT, ShellCase


class UsersFlags(ShellCase):
    def test_kernels_stay_vectorised_under_the_flags_of_an_activated_environment(self):
        self.use()

        def wide_instructions(flags):
            assembly = self.shell(
                f"x86_64-conda-linux-gnu-g++ -std=c++20 -O3 -fopenmp -fno-trapping-math {flags} -S -o - "
                f"-I'{ROOT}' '{ROOT}/plugins/train/batch_norm_kernels.cpp'"
            )
            return assembly.count("%ymm")

        self.assertGreater(wide_instructions("-march=nocona -mtune=haswell"), 0.9 * wide_instructions(""))
