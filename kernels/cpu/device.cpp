#include "kernels/cpu/device.h"

LONGREACH_BEGIN_ISA

std::string CpuDevice::arithmetic() const { return bfloat_dot_ ? "avx512-bf16" : kName; }

std::int64_t CpuDevice::scratch_bytes(const WorkLimits& limits) const {
  return ReferenceDevice::scratch_bytes(limits) + matmul_scratch_bytes(limits) +
         experts_scratch_bytes(limits) + attention_scratch_bytes(limits);
}

std::unique_ptr<Device> open(const CpuSettings& settings) { return std::make_unique<CpuDevice>(settings); }

LONGREACH_END_ISA
