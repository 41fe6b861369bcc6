#pragma once

#include <blockjit/device.hpp>
#include <blockjit/error.hpp>
#include <blockjit/executor.hpp>
#include <blockjit/format.hpp>
#include <blockjit/gemm.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/linear.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/packed_weights.hpp>
#include <blockjit/quantize.hpp>
#include <blockjit/runtime.hpp>
#include <blockjit/safetensors.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>
#include <blockjit/tensor_view.hpp>
