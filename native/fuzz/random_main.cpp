// Feeds a target seeded random bytes, for compilers that have no libFuzzer.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int count, char** arguments) {
  const int runs = count > 1 ? std::atoi(arguments[1]) : 1000;
  std::mt19937 random(1);
  for (int run = 0; run < runs; ++run) {
    std::vector<uint8_t> bytes(random() % 800);
    for (uint8_t& byte : bytes) byte = uint8_t(random());
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
  std::printf("%s: %d inputs\n", std::getenv("MOTIONPIECE_FUZZ"), runs);
}
