// Names and descriptions of the codes that the simulator can return.

#include <cuda.h>

#include <array>

namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define CUDA_SIM_ERROR(code, description) \
  ErrorText { code, #code, description }
constexpr std::array kErrors{
    CUDA_SIM_ERROR(CUDA_SUCCESS, "no error"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_VALUE, "an argument is not valid"),
    CUDA_SIM_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    CUDA_SIM_ERROR(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialized"),
    CUDA_SIM_ERROR(CUDA_ERROR_NO_DEVICE, "there is no CUDA device"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_IMAGE, "the kernel image is not valid"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_CONTEXT, "the context is not valid"),
    CUDA_SIM_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image has no code for this device"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_PTX, "the PTX could not be compiled"),
    CUDA_SIM_ERROR(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is too new for the driver"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_HANDLE, "a handle is not valid"),
    CUDA_SIM_ERROR(CUDA_ERROR_ILLEGAL_STATE, "the operation is not allowed in this state"),
    CUDA_SIM_ERROR(CUDA_ERROR_NOT_FOUND, "the name was not found"),
    CUDA_SIM_ERROR(CUDA_ERROR_NOT_READY, "the work has not finished"),
    CUDA_SIM_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    CUDA_SIM_ERROR(CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel did not finish"),
    CUDA_SIM_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context is destroyed"),
    CUDA_SIM_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel ran an illegal instruction"),
    CUDA_SIM_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_ADDRESS_SPACE, "a kernel used the wrong address space"),
    CUDA_SIM_ERROR(CUDA_ERROR_INVALID_PC, "a kernel jumped out of its code"),
    CUDA_SIM_ERROR(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    CUDA_SIM_ERROR(CUDA_ERROR_NOT_SUPPORTED, "the operation is not supported"),
    CUDA_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                   "the operation is not allowed during capture"),
    CUDA_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                   "an earlier error invalidated the capture"),
    CUDA_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                   "the legacy stream would depend on a capturing stream"),
    CUDA_SIM_ERROR(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"),
    CUDA_SIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
};
#undef CUDA_SIM_ERROR

CUresult look_up(CUresult code, const char* ErrorText::* field, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*field;
  }
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGetErrorName(CUresult code, const char** text) {
  return look_up(code, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return look_up(code, &ErrorText::description, text);
}
