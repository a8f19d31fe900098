#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <cerrno>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "models/input_file.h"

namespace longreach::test {

struct Request {
  std::string method, path, text;

  std::string header(const std::string& name) const {
    const std::size_t line = text.find("\r\n" + name + ": ");
    if (line == std::string::npos) return {};
    const std::size_t value = line + name.size() + 4;
    return text.substr(value, text.find('\r', value) - value);
  }
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  std::size_t cut_after = std::string::npos;  // Bytes of the body to send.
  bool stall = false;                         // Then wait for the client to hang up.
};

// Answers HTTP requests on a free port of 127.0.0.1, one at a time, on a thread of its own. Status 0 hangs up
// without a word.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<Reply(const Request&)> handler) : handler_(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 8) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "listen");
    }
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this] {
      for (int client = 0; (client = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
        serve(models::Descriptor(client));
      }
    });
  }
  ~LoopbackServer() { shutdown(listener_.get(), SHUT_RDWR); }

  const std::string& url() const { return url_; }

  // The requests since the last call.
  std::vector<Request> take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void serve(const models::Descriptor& client) {
    std::string text;
    char byte = 0;
    while (!text.ends_with("\r\n\r\n")) {
      if (recv(client.get(), &byte, 1, 0) != 1) return;
      text += byte;
    }
    const std::size_t path = text.find(' ') + 1;
    const Request request{text.substr(0, path - 1), text.substr(path, text.find(' ', path) - path), text};
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    const Reply reply = handler_(request);
    if (reply.status == 0) return;
    text = fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n", reply.status,
                       reply.body.size());
    for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
    text += "\r\n";
    if (request.method == "GET") text += reply.body.substr(0, reply.cut_after);
    send(client.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (reply.stall) recv(client.get(), &byte, 1, 0);
  }

  std::function<Reply(const Request&)> handler_;
  models::Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::jthread thread_;
};

}  // namespace longreach::test
