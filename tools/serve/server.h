#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "tools/serve/connection.h"
#include "tools/serve/listener.h"

namespace longreach::tools {

// Accepts connections in the background, and gives each a thread. Its destructor cuts off those that are
// left.
class Server {
 public:
  using Handler = std::function<void(Connection&)>;

  // `turn_away` answers a connection beyond the limit. Neither may throw anything but ClientGone.
  Server(Listener listener, Handler serve, Handler turn_away);
  ~Server();

  // Closes the port, and each connection once it is idle.
  void drain();
  bool idle() const { return open_ == 0; }

 private:
  struct Worker {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  void accept_all(Listener listener);
  void handle(const Handler& handler, Descriptor socket);

  Handler serve_;
  Handler turn_away_;
  std::atomic<Closing> closing_ = Closing::kNo;
  std::atomic<int> open_ = 0;
  std::list<Worker> workers_;
  std::jthread acceptor_;
};

}  // namespace longreach::tools
