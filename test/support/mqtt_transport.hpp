#pragma once

#include "broker/gateway/mqtt/transport.hpp"

namespace blaster::test {

// A connection that takes all output, and leaves the answer to a login to its owner.
struct OpenTransport final : mqtt::MqttTransport {
  char* extend(std::size_t size) override { return output.extend(size); }
  void send_large(std::string_view head, std::string_view payload,
                  const std::string& /*key*/) override {
    output.append(head);
    output.append(payload);
  }
  bool congested() const override { return false; }
  void pause(bool /*paused*/) override {}
  Fault hold_input(std::size_t /*bytes*/) override { return {}; }
  void log_in(std::string /*user*/, std::string /*password*/,
              std::function<void(Result<Login>)> done) override {
    login = std::move(done);
  }
  void close() override { closed = true; }
  void warn(std::string_view /*text*/) override {}

  ByteBuffer output;
  bool closed = false;
  std::function<void(Result<Login>)> login;
};

}  // namespace blaster::test
