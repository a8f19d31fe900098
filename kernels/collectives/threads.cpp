#include "kernels/collectives/threads.h"

#include <mutex>

#include "kernels/collectives/barrier.h"
#include "kernels/collectives/sum.h"

namespace longreach::kernels {
namespace {

struct Meeting {
  explicit Meeting(int ranks) : barrier(ranks), values(ranks) {}

  Barrier barrier;
  std::vector<std::span<float>> values;
  std::once_flag aborted;
  std::string reason;
};

// Each rank sums one part of all the ranks' values where they lie, and writes the result back to all.
class ThreadCollective final : public Collective {
 public:
  ThreadCollective(std::shared_ptr<Meeting> meeting, int rank)
      : meeting_(std::move(meeting)), rank_(rank), parts_(meeting_->values.size()) {}

  void all_reduce(std::span<float> values) override {
    meeting_->values[rank_] = values;
    meet();
    const std::int64_t ranks = std::ssize(parts_);
    for (std::int64_t rank = 0; rank < ranks; ++rank)
      parts_[rank] = part_of(meeting_->values[rank], rank_, ranks).data();
    sum_in_order(parts_, std::ssize(part_of(values, rank_, ranks)), parts_);
    meet();
  }

  void abort(const std::string& reason) override {
    std::call_once(meeting_->aborted, [&] { meeting_->reason = reason; });
    meeting_->barrier.break_up();
  }

 private:
  void meet() {
    if (!meeting_->barrier.arrive_and_wait()) throw RankError(meeting_->reason);
  }

  std::shared_ptr<Meeting> meeting_;
  int rank_;
  std::vector<float*> parts_;
};

}  // namespace

std::vector<std::unique_ptr<Collective>> link_threads(int ranks) {
  const auto meeting = std::make_shared<Meeting>(ranks);
  std::vector<std::unique_ptr<Collective>> links(ranks);
  for (int rank = 0; rank < ranks; ++rank) links[rank] = std::make_unique<ThreadCollective>(meeting, rank);
  return links;
}

}  // namespace longreach::kernels
