#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/queue.h"

namespace longreach::kernels::cuda {

// Times each kernel of one stream between two events, which adds a microsecond or two to each.
class Profile {
 public:
  explicit Profile(std::string file) : file_(std::move(file)) {}
  // Appends a line for each kernel to the file, the slowest first. The stream must be idle.
  ~Profile();

  // A null kernel is a call of cuBLAS.
  void begin(const void* kernel, cudaStream_t stream);
  void end(cudaStream_t stream);

 private:
  struct Launch {
    const void* kernel;
    CudaEvent begin;
    std::optional<CudaEvent> end;
  };
  struct Total {
    double milliseconds = 0;
    std::int64_t launches = 0;
  };

  void collect();

  std::string file_;
  std::vector<Launch> launches_;
  std::map<const void*, Total> totals_;
};

}  // namespace longreach::kernels::cuda
