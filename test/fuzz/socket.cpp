#include <utility>

#include "broker/gateway/xmlblaster/socket_gateway.hpp"
#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/fuzzer.hpp"

namespace {

// A connection on which every login succeeds.
struct OpenStream final : blaster::Stream {
  void send(std::string_view /*bytes*/) override {}
  void send_shared(blaster::SharedBytes /*bytes*/) override {}
  void pack_with(Packer /*packer*/) override {}
  std::size_t backlog() const override { return 0; }
  void pause(bool /*paused*/) override {}
  void close() override { closed = true; }
  void admit() override {}
  void log_in(std::string name, std::string /*password*/,
              std::function<void(blaster::Fault)> done) override {
    user = std::move(name);
    checked = std::move(done);
  }
  blaster::Login login() const override { return {user}; }

  bool closed = false;
  std::string user;
  std::function<void(blaster::Fault)> checked;
};

}  // namespace

// What a SOCKET client sends.
BLASTER_FUZZ(bytes) {
  constexpr std::size_t kPiece = 61;
  blaster::test::FuzzNode node;
  blaster::SharedOutput output;
  blaster::SocketGateway gateway{node.loop(), node.broker(), output};
  OpenStream stream;
  auto handler = gateway.accept(stream);
  for (std::size_t at = 0; at < bytes.size() && !stream.closed; at += kPiece) {
    handler->receive(bytes.substr(at, kPiece));
    if (stream.checked) std::exchange(stream.checked, {})({});
    node.settle();
  }
  handler.reset();
  node.settle(std::chrono::seconds{20});
}
