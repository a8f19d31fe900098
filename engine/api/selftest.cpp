#include "engine/selftest.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <mutex>

#include "engine/executor/runtime_impl.h"
#include "engine/plan/device_choice.h"
#include "kernels/checks.h"
#include "kernels/devices.h"
#include "kernels/gpu_checks.h"
#include "memory/machine.h"

namespace longreach {
namespace {

// Joins all the GPUs by NCCL, even if there is just one.
std::vector<double> check_links(std::span<const std::unique_ptr<kernels::Device>> gpus) {
  const auto count = static_cast<int>(gpus.size());
  const kernels::Rendezvous rendezvous = kernels::make_rendezvous();
  const std::vector<std::unique_ptr<kernels::Collective>> links = link_gpus(gpus, rendezvous, 0, count);
  std::vector<double> errors(count);
  std::exception_ptr failure;  // The first, which those of the others only echo.
  std::once_flag failed;
  executor::ThreadGroup threads(count);
  const auto on_each = [&](const auto& work) {
    threads.run([&](int rank) {
      try {
        work(rank);
      } catch (...) {
        std::call_once(failed, [&] {
          failure = std::current_exception();
          for (const auto& link : links) link->abort("Another GPU has failed.");
        });
      }
    });
    if (failure) std::rethrow_exception(failure);
  };
  on_each([&](int rank) { links[rank]->connect(); });
  on_each([&](int rank) { errors[rank] = all_reduce_error(*gpus[rank], *links[rank], rank, count); });
  return errors;
}

}  // namespace

void check_kernels(const std::function<void(const KernelCheck&)>& report, DeviceKind kind,
                   const std::vector<int>& gpus, const Observer& observer) {
  const auto check_all = [&](kernels::Device& device) {
    for (const kernels::Check& check : kernels::all_checks())
      report({device.name(), std::string(check.kernel), kernels::check_error(check, device)});
  };
  if (kind != DeviceKind::kCuda) {
    // The reference runs on one thread, so with several here even it has something to be checked against.
    const int threads = std::max(2, memory::usable_cores());
    for (const std::string& instruction_set : kernels::usable_instruction_sets())
      check_all(*kernels::open_cpu(instruction_set, threads));
  }
  if (kind == DeviceKind::kCpu) return;
  std::vector<std::unique_ptr<kernels::Device>> opened;
  for_each_gpu(kind, gpus, observer, [&](std::unique_ptr<kernels::Device> gpu) {
    kernels::Device& device = *opened.emplace_back(std::move(gpu));
    const auto report_exact = [&](std::string name, bool passed) {
      report({device.name(), std::move(name), passed ? 0 : std::numeric_limits<double>::infinity()});
    };
    for (const auto& [name, passed] : device.check_instructions()) report_exact(name, passed);
    check_all(device);
    for (const kernels::DType type : {kernels::DType::kF16, kernels::DType::kInt8, kernels::DType::kInt4}) {
      if (device.paged() != nullptr)
        report_exact(fmt::format("paged_decode_{}", name_of(type)), decodes_as_listed(device, type));
    }
    return true;
  });
  if (opened.empty()) return;
  try {
    kernels::require_nccl();
  } catch (const kernels::DeviceError& error) {
    return observer.warn(fmt::format("all_reduce is not checked: {}.", error.what()));
  }
  const std::vector<double> errors = check_links(opened);
  for (std::size_t rank = 0; rank < opened.size(); ++rank)
    report({opened[rank]->name(), "all_reduce", errors[rank]});
}

}  // namespace longreach
