#include "kernels/collectives/lockstep.h"

#include <mutex>
#include <utility>

#include "kernels/collectives/barrier.h"

namespace longreach::kernels {
namespace {

class Lockstep {
 public:
  explicit Lockstep(int ranks) : barrier_(ranks) {}

  void meet() {
    if (!barrier_.arrive_and_wait()) throw RankError(reason_);
  }

  void end(const std::string& reason) {
    std::call_once(ended_, [&] {
      reason_ = reason;
      barrier_.break_up();
    });
  }

 private:
  Barrier barrier_;
  std::once_flag ended_;
  std::string reason_;
};

class LockstepCollective final : public Collective {
 public:
  LockstepCollective(std::unique_ptr<Collective> link, std::shared_ptr<Lockstep> step)
      : link_(std::move(link)), step_(std::move(step)) {}
  ~LockstepCollective() override { step_->end("A rank waits for one that has left."); }

  void connect() override {
    together([&] { link_->connect(); });
  }
  void all_reduce(std::span<float> values) override {
    together([&] { link_->all_reduce(values); });
  }
  void finish() override { link_->finish(); }
  void abort(const std::string& reason) override {
    step_->end(reason);
    link_->abort(reason);
  }

 private:
  template <class Work>
  void together(const Work& work) {
    step_->meet();
    try {
      work();
    } catch (const std::exception& error) {
      step_->end(error.what());
      throw;
    }
    step_->meet();
  }

  std::unique_ptr<Collective> link_;
  std::shared_ptr<Lockstep> step_;
};

}  // namespace

std::vector<std::unique_ptr<Collective>> in_lockstep(std::vector<std::unique_ptr<Collective>> links) {
  const auto step = std::make_shared<Lockstep>(static_cast<int>(links.size()));
  for (auto& link : links) link = std::make_unique<LockstepCollective>(std::move(link), step);
  return links;
}

}  // namespace longreach::kernels
