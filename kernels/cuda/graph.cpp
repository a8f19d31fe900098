#include "kernels/cuda/device.h"

namespace longreach::kernels::cuda {
namespace {

class CudaGraph final : public Graph {
 public:
  CudaGraph(const Queue& queue, cudaGraph_t graph, const std::int64_t& scratch_moves)
      : queue_(queue), scratch_moves_(scratch_moves), moves_at_capture_(scratch_moves) {
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiateWithFlags(&made, graph, 0), "cudaGraphInstantiateWithFlags");
    executable_.reset(made);
  }

  bool launch() override {
    if (scratch_moves_ != moves_at_capture_) return false;
    check(cudaGraphLaunch(executable_.get(), queue_.stream()), "cudaGraphLaunch");
    return true;
  }

 private:
  const Queue& queue_;
  const std::int64_t& scratch_moves_;
  std::int64_t moves_at_capture_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

std::unique_ptr<Graph> CudaDevice::capture(const std::function<void()>& work) {
  if (!fuses() || !settings_.graphs || !settings_.profile.empty()) return nullptr;
  cudaStream_t stream = compute_.stream();
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t made = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &made);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(made);
  if (failure) std::rethrow_exception(failure);
  check(status, "cudaStreamEndCapture");
  return std::make_unique<CudaGraph>(compute_, made, scratch_moves_);
}

}  // namespace longreach::kernels::cuda
