#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "tools/serve/connection.h"
#include "tools/serve/listener.h"

namespace longreach::tools {

// With so many connections, a server is crowded.
inline constexpr int kCrowd = 512;

// Accepts connections in the background, and gives each a thread. Its destructor cuts off those that are
// left.
class Server {
 public:
  using Handler = std::function<void(Connection&)>;

  // The handler may throw nothing but ClientGone.
  Server(Listener listener, Handler handler);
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
  void handle(Descriptor socket);

  Handler handler_;
  ServerState state_;
  std::atomic<int> open_ = 0;
  std::list<Worker> workers_;
  std::jthread acceptor_;
};

}  // namespace longreach::tools
