#include "tools/serve/intake.h"

#include <fmt/core.h>

#include "engine/request.h"
#include "tools/quantity.h"
#include "tools/serve/server.h"

namespace longreach::tools {

InHand::InHand(Intake& intake, Exchange& request) : exchange(request), lease(intake.budget), intake_(intake) {
  Connection& connection = exchange.connection;
  {
    const Connection::Watch watch(connection, [&] { lease.set_slow(connection.slow()); });
    connection.read_body({intake.command.max_body, "--max-body"}, [&](std::string_view piece) {
      if (body_.empty()) body_.reserve(connection.body_length().value_or(0));
      body_ += piece;
      add_bytes(std::ssize(piece));
    });
  }
  lease.set_slow(false);
  exchange.silence = {};
  if (++intake.in_hand <= kCrowd) return;
  --intake.in_hand;
  throw QueueFull(fmt::format("The server has {} requests in hand. Try again soon.", kCrowd));
}

InHand::~InHand() { --intake_.in_hand; }

void InHand::add_bytes(std::int64_t bytes) {
  if (bytes_ += bytes; bytes_ > intake_.command.max_body)
    throw std::invalid_argument(
        fmt::format("it takes the request past {}. Send less, or raise the server's --max-body",
                    format_size(intake_.command.max_body)));
  lease.add_body(bytes);
}

std::unique_lock<std::mutex> InHand::turn(std::mutex& mutex) const {
  return large_ || bytes_ > kSmallBody ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

void InHand::keep_alive_until(const std::function<bool()>& ready) try {
  while (!ready()) exchange.keep_alive(intake_.command.keep_alive_seconds);
} catch (...) {
  abandoned_ = true;
  throw;
}

std::function<void()> InHand::poll() const {
  return [this] {
    if (abandoned_) throw ClientGone();
  };
}

Observer InHand::observer() const {
  return {[check = poll()](const Progress&) { check(); }};
}

void InHand::send(std::int64_t held_bytes, const std::function<void(const Sink&)>& write) {
  lease.hold_output(held_bytes);
  const Connection::Watch watch(exchange.connection, [&] { lease.set_slow(exchange.connection.slow()); });
  write(std::bind_front(&Exchange::write, &exchange));
  exchange.write("\n");
  exchange.finish(true);
}

}  // namespace longreach::tools
