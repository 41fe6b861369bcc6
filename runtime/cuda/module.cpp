// A variant as a module of the driver.

#include <array>
#include <cstdio>
#include <tuple>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "runtime/cuda/context.hpp"
#include "runtime/cuda/gpu.hpp"
#include "runtime/cuda/tensor_maps.hpp"

namespace blockjit::cuda {
namespace {

/// A graph has had edges for dependent launches since CUDA 12.3.
constexpr int kFirstToCaptureOverlap = 12030;

void need_driver_for(const Gpu& gpu, const Binary& binary) {
  int major = 0;
  int minor = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths rule out overflow.
  if (std::sscanf(binary.compiler.c_str(), "NVRTC %3d.%2d", &major, &minor) != 2) return;
  const int needed = least_driver(gpu.target(), 1000 * major + 10 * minor);
  if (gpu.driver >= needed) return;
  fail(ErrorCode::unsupported,
       "the kernel is from {}, and needs a driver for CUDA {}, but this one is for CUDA {}. "
       "Upgrade the driver, or set BLOCKJIT_NVRTC to an NVRTC that is no newer than it",
       binary.compiler, cuda_version_text(needed), cuda_version_text(gpu.driver));
}

/// Chooses the split of a GEMM's pass, and tells its kernels.
TileShares share_tiles(const TileGrid& grid, const Launch& launch) {
  const std::int64_t rows = launch.block.rows;
  const TileShares shares = launch.may_split_k ? grid.shares(rows) : grid.unsplit(rows);
  reinterpret_cast<common::GemmBlock&>(launch.block).split = {
      .whole_tiles = shares.whole_tiles,
      .split_tiles = static_cast<unsigned>(shares.split_tiles),
      .parts = static_cast<unsigned>(shares.parts)};
  return shares;
}

class Module {
 public:
  Module(Device device, const Binary& binary) : context_(device) {
    const Current current(context_);
    BLOCKJIT_CUDA_CALL(cuModuleLoadData, &module_, binary.code.c_str());
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() {
    try {
      const Current current(context_);
      BLOCKJIT_DRIVER(cuModuleUnload)(module_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // At exit, the driver may have gone first.
    }
  }

  [[nodiscard]] const PrimaryContext& context() const { return context_; }

  /// This also finishes a lazy load, so that the first launch has nothing left to do.
  [[nodiscard]] CUfunction function(const Stage& stage) const {
    const Current current(context_);
    CUfunction found = nullptr;
    BLOCKJIT_CUDA_CALL(cuModuleGetFunction, &found, module_, stage.symbol.c_str());
    if (stage.shared_bytes > 0) {
      BLOCKJIT_CUDA_CALL(cuFuncSetAttribute, found, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                         stage.shared_bytes);
    }
    return found;
  }

 private:
  PrimaryContext context_;
  CUmodule module_ = nullptr;
};

class GpuVariant final : public LoadedVariant {
 public:
  GpuVariant(const Gpu& gpu, const Variant& variant, const Binary& binary)
      : LoadedVariant(variant),
        module_(gpu.device, binary),
        sm_(gpu.sm),
        sm_count_(gpu.sm_count),
        overlaps_(has_feature(gpu.target(), Feature::dependent_launch) &&
                  gpu.driver >= kFirstToCaptureOverlap) {
    for (const Route& route : variant.routes) {
      std::vector<CUfunction>& functions = functions_.emplace_back();
      for (const Stage& stage : route.stages) functions.push_back(module_.function(stage));
    }
  }

  void run(const Launch& launch) const override {
    const Current current(module_.context());
    const Route& route = variant().route(launch.route, launch.m);
    TileShares shares;
    each_stage(launch, route, [&](std::size_t index, const Stage& stage, std::int64_t tasks) {
      if (const std::optional<TileGrid>& grid = variant().tiles) {
        if (index == 0) shares = share_tiles(*grid, launch);
        tasks = grid->tasks(index, launch.block.rows, shares);
        if (tasks == 0) return;
      }
      common::TensorMaps maps{};
      if (stage.boxes)
        encode(*stage.boxes, reinterpret_cast<const common::GemmBlock&>(launch.block), sm_, maps);
      // The driver reads as many as the kernel takes.
      std::array<void*, 3> parameters{&launch.block, &tasks, &maps};
      start(functions_[index_of(route)][index], stage, tasks, static_cast<CUstream>(launch.stream),
            parameters.data());
    });
  }

  /// A user's kernel does not wait for the one before it, so it is never a dependent launch.
  void run_entry(const EntryLaunch& launch) const override {
    const Current current(module_.context());
    const auto& [grid, threads] = std::tie(launch.grid, launch.threads);
    const auto as_size = [](std::int64_t size) { return static_cast<unsigned>(size); };
    const CUlaunchConfig config{.gridDimX = as_size(grid[0]),
                                .gridDimY = as_size(grid[1]),
                                .gridDimZ = as_size(grid[2]),
                                .blockDimX = as_size(threads[0]),
                                .blockDimY = as_size(threads[1]),
                                .blockDimZ = as_size(threads[2]),
                                .sharedMemBytes = as_size(launch.shared_bytes),
                                .hStream = static_cast<CUstream>(launch.stream),
                                .attrs = nullptr,
                                .numAttrs = 0};
    void* parameter = launch.block;
    BLOCKJIT_CUDA_CALL(cuLaunchKernelEx, &config, functions_.front().front(), &parameter, nullptr);
  }

 private:
  void start(CUfunction function, const Stage& stage, std::int64_t tasks, CUstream stream,
             void** parameters) const {
    const std::int64_t most_blocks = std::int64_t{sm_count_} * stage.blocks_per_sm;
    const std::int64_t blocks = std::min(
        std::max(tasks, stage.least_blocks),
        std::max<std::int64_t>(most_blocks / stage.cluster_blocks, 1) * stage.cluster_blocks);
    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (overlaps_) {
      CUlaunchAttribute& overlap = attributes[count++];
      overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      overlap.value.programmaticStreamSerializationAllowed = 1;
    }
    if (stage.cluster_blocks > 1) {
      CUlaunchAttribute& cluster = attributes[count++];
      cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      cluster.value.clusterDim = {.x = static_cast<unsigned>(stage.cluster_blocks), .y = 1, .z = 1};
    }
    const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(blocks),
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = static_cast<unsigned>(stage.threads),
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = static_cast<unsigned>(stage.shared_bytes),
                                .hStream = stream,
                                .attrs = attributes.data(),
                                .numAttrs = count};
    BLOCKJIT_CUDA_CALL(cuLaunchKernelEx, &config, function, parameters, nullptr);
  }

  Module module_;
  int sm_;
  int sm_count_;
  /// Whether a kernel may start before the one before it has ended: see launch_order.cuh.
  bool overlaps_;
  std::vector<std::vector<CUfunction>> functions_;  ///< By route, then by stage.
};

}  // namespace

std::shared_ptr<const LoadedVariant> load(const Gpu& gpu, const Variant& variant,
                                          const Binary& binary) {
  need_driver_for(gpu, binary);
  return std::make_shared<GpuVariant>(gpu, variant, binary);
}

}  // namespace blockjit::cuda
