#include "runtime/device/host_gpus.hpp"

#include "tests/support/files.hpp"

namespace flowrun::runtime {
namespace {

using test::mentions;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class HostGpuCauses : public ::testing::Test {
 protected:
  void plug_in(const std::string& slot, const std::string& vendor, const std::string& device, const std::string& kind) {
    bus.write(slot + "/vendor", vendor + "\n");
    bus.write(slot + "/device", device + "\n");
    bus.write(slot + "/class", kind + "\n");
  }

  std::vector<std::string> causes(const std::string& listing, bool has_cuda = false) const {
    return why_unusable(parse_host_gpus(listing, bus.path()), "the build's failure", has_cuda);
  }

  test::TemporaryFolder bus;
};

TEST_F(HostGpuCauses, EachModelGetsItsOwn) {
  EXPECT_THAT(causes("0x102D10DE, 470.256.02, Tesla K80\n0x1DB110DE, 470.256.02, Tesla V100\n"
                     "0x102D10DE, 470.256.02, Tesla K80\n"),
              ElementsAre(mentions("2 GPUs [Tesla K80]", "older than Pascal", "no build or driver"),
                          mentions("1 GPU [Tesla V100]", "470.256.02", "525", "upgrade the driver, and then build")));
}

TEST_F(HostGpuCauses, TheBuildIsBlamedOnlyIfGpuAndDriverWouldDo) {
  EXPECT_THAT(causes("0x15F810DE, 525.60.13, Tesla P100\n0x17FD10DE, 525.60.13, Tesla M40\n"),
              ElementsAre("1 GPU [Tesla P100] cannot be used: the build's failure", mentions("older than Pascal")));
}

TEST_F(HostGpuCauses, WithoutADriverTheBusShowsTheGpus) {
  plug_in("0000:3b:00.0", "0x10de", "0x1b06", "0x030000");
  plug_in("0000:3b:00.1", "0x10de", "0x10ef", "0x040300");
  plug_in("0000:00:02.0", "0x8086", "0x3e92", "0x030000");
  EXPECT_THAT(causes(""), ElementsAre(mentions("1 GPU [PCI id 10de:1b06]", "no nvidia-smi", "install a driver")));
  EXPECT_THAT(causes("", true), ElementsAre(mentions("the build's failure")));
  EXPECT_THAT(causes("Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 535.1\n"),
              ElementsAre(mentions("\"Failed to initialize NVML: Driver/library version mismatch\"", "mend")));
}

TEST_F(HostGpuCauses, ALoginNodeWithOnlyTheToolHasNone) {
  EXPECT_THAT(causes("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n"), IsEmpty());
  EXPECT_THAT(parse_host_gpus("", bus / "missing").gpus, IsEmpty());
}

TEST_F(HostGpuCauses, ADriverWithoutItsLibraryIsNotCalledMissing) {
  HostGpus host = parse_host_gpus("0x20B010DE, 535.104.05, NVIDIA A100\n", bus.path());
  host.lacks_library = true;
  EXPECT_THAT(why_unusable(host, "the build's failure", true),
              ElementsAre(mentions("535.104.05", "libcuda.so.1", "LD_LIBRARY_PATH")));
}

TEST(VisibleGpus, AListNamesNoneUnlessItsFirstItemDoes) {
  for (const char* naming : {"2,0", "GPU-8932f937"}) EXPECT_FALSE(hides_every_gpu(naming)) << naming;
  for (const char* hiding : {"", "none", "-1", "-1,0", "NoDevFiles"}) EXPECT_TRUE(hides_every_gpu(hiding)) << hiding;
}

TEST(VisibleGpus, AListEndsAtTheFirstItemThatNamesNone) {
  const std::vector<HostGpu> gpus{{"a", 1}, {"b", 2}, {"c", 3}};
  const auto named = [&](const char* visible) {
    std::string names;
    for (const HostGpu& gpu : visible_gpus(gpus, visible)) names += gpu.name;
    return names;
  };
  EXPECT_EQ(named("0"), "a");
  EXPECT_EQ(named("2, 0"), "ca");
  EXPECT_EQ(named("1,-1,2"), "b");
  EXPECT_EQ(named("3,0"), "");
  EXPECT_EQ(named("GPU-8932f937"), "abc");
}

}  // namespace
}  // namespace flowrun::runtime
