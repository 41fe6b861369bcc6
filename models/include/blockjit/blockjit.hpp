#pragma once

/// \mainpage
/// Include `<blockjit/blockjit.hpp>` to get the whole API. To call a kernel, start with
/// blockjit::Runtime, blockjit::GemmSpec and blockjit::GemmArgs. To run a model's layer, start with
/// blockjit::Checkpoint and blockjit::Linear.
///
/// These rules hold unless a comment says otherwise:
///
/// - Specs, options, arguments and reports are plain values. Write them with designated
///   initializers, because later releases append fields.
/// - Name the spec's type in a call to `compile`, because later releases add operations whose specs
///   may have the same fields.
/// - Once a call returns, it keeps no pointer, view or callback that you gave it. On a GPU, memory
///   must stay valid until the stream has run the call.
/// - Any number of threads may call free functions and const methods at once.
/// - Every failure is thrown as a blockjit::Error.

#include <blockjit/benchmark.hpp>
#include <blockjit/cache.hpp>
#include <blockjit/checkpoint.hpp>
#include <blockjit/convert.hpp>
#include <blockjit/device.hpp>
#include <blockjit/dtype.hpp>
#include <blockjit/error.hpp>
#include <blockjit/executor.hpp>
#include <blockjit/experts.hpp>
#include <blockjit/experts_layer.hpp>
#include <blockjit/format.hpp>
#include <blockjit/gemm.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/linear.hpp>
#include <blockjit/model.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/packed_weights.hpp>
#include <blockjit/prewarm.hpp>
#include <blockjit/quantize.hpp>
#include <blockjit/runtime.hpp>
#include <blockjit/safetensors.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>
#include <blockjit/template.hpp>
#include <blockjit/template_kernel.hpp>
#include <blockjit/tensor_view.hpp>
#include <blockjit/version.hpp>
