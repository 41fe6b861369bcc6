// Uses OpenMP, forks, and only then loads blockjit, as a worker of a PyTorch program may.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
  ++threads;
  if (argc != 2 || threads != 2) return 2;

  if (::fork() == 0) {
    ::alarm(30);
    void* const plugin = ::dlopen(argv[1], RTLD_NOW);
    if (plugin == nullptr) return 2;
    return reinterpret_cast<bool (*)()>(::dlsym(plugin, "gemm_is_right"))() ? 0 : 1;
  }
  int status = -1;
  ::wait(&status);
  return status == 0 ? 0 : 1;
}
