#include "tools/serve/server.h"

#include <system_error>

namespace longreach::tools {
namespace {

// Others wait in the port's backlog, until idle and slow ones have been closed.
constexpr int kMostConnections = 2 * kCrowd;
constexpr std::chrono::milliseconds kAcceptWait(100);

}  // namespace

Server::Server(Listener listener, Handler handler)
    : handler_(std::move(handler)), acceptor_(&Server::accept_all, this, std::move(listener)) {}

Server::~Server() { state_.closing = Closing::kNow; }

void Server::drain() {
  state_.closing = Closing::kWhenIdle;
  if (acceptor_.joinable()) acceptor_.join();
}

void Server::accept_all(Listener listener) {
  while (state_.closing == Closing::kNo) {
    const bool full = open_ >= kMostConnections;
    if (full) std::this_thread::sleep_for(kAcceptWait);
    Descriptor socket = full ? Descriptor() : listener.accept(kAcceptWait);
    workers_.remove_if([](const Worker& worker) { return worker.done.load(); });
    state_.crowded = open_ >= kCrowd;
    if (!socket) continue;
    Worker& worker = workers_.emplace_back();
    ++open_;
    try {
      worker.thread = std::jthread([this, &worker, client = std::move(socket)]() mutable {
        handle(std::move(client));
        --open_;
        worker.done = true;
      });
    } catch (
        const std::system_error&) {  // There are no more threads, and the client sees its connection close.
      --open_;
      worker.done = true;
    }
  }
}

void Server::handle(Descriptor socket) {
  Connection connection(std::move(socket), state_);
  try {
    handler_(connection);
  } catch (const ClientGone&) {  // NOLINT(bugprone-empty-catch)
    // There is nobody to tell.
  }
}

}  // namespace longreach::tools
