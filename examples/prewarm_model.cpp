// Prewarms a model's kernels for this CPU, then gets one as a deployment would: with no compiling.
//
//     prewarm_model MODEL FOLDER

#include <iostream>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: prewarm_model MODEL FOLDER\n";
    return 2;
  }
  const std::vector<bj::Spec> specs = bj::model_specs(argv[1], {.tp = 2, .a = bj::bf16});
  const bj::PrewarmReport report = bj::Runtime({.cache_dir = argv[2]}).prewarm(specs);
  std::cout << report.compiled << " compiled, " << report.cached << " cached\n";

  bj::Runtime deployed({.cache_dir = "", .cache_path = {{argv[2]}}, .jit = false});
  const bj::GemmKernel gemm = deployed.compile(specs.front().gemm());
  std::cout << to_string(specs.front()) << " runs M = 1 with " << gemm.variant(1) << '\n';
  return 0;
} catch (const bj::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
