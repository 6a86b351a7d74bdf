// blaster.bin, with the tags of requirements/protocol.md.

#include "client/wire/binary.hpp"
#include "client/wire/op.hpp"
#include "test/bench/load/client.hpp"

namespace blaster::bench {
namespace {

class BinClient final : public Client {
 public:
  BinClient(const Options& options, std::size_t port)
      : Client{options, port, Framing::binary, "blaster.bin"} {}

  void ping() override {
    start(Op::ping, true);
    end(0);
  }

  void subscribe(std::string_view topic) override {
    start(Op::subscribe, true);
    put(kDomain, options_.domain);
    put(kTopic, topic);
    put(kSub, topic);
    end(0);
  }

  void publish(std::string_view topic, std::uint64_t number) override {
    start(Op::publish, options_.persistent != 0);
    if (!options_.domain.empty()) put(kDomain, options_.domain);
    put(kTopic, topic);
    binary::put_varint(fields_, kData * 2 + 1);
    binary::put_varint(fields_, payloads_.bytes());
    end(payloads_.bytes());
    payloads_.append(frame_, number);
  }

 private:
  enum Kind : char { kRequest = 1, kReply = 2, kEvent = 3 };
  enum Tag : std::uint64_t {
    kOp = 1,
    kId = 2,
    kDomain = 3,
    kTopic = 4,
    kData = 5,
    kSub = 15,
    kReplyError = 2
  };

  void start(Op op, bool answered) {
    fields_.clear();
    binary::put_varint(fields_, kOp * 2);
    binary::put_varint(fields_, static_cast<std::uint64_t>(op));
    if (!answered) return;
    put(kId, "0");
    ++awaited_;
  }

  void put(Tag tag, std::string_view bytes) {
    binary::put_varint(fields_, tag * 2 + 1);
    binary::put_bytes(fields_, bytes);
  }

  void end(std::size_t bytes_to_follow) {
    frame_ += static_cast<char>(kRequest);
    binary::put_varint(frame_, fields_.size() + bytes_to_follow);
    frame_ += fields_;
  }

  static std::optional<std::string_view> sized_field(std::string_view record, Tag tag) {
    for (binary::Input input{record}; !input.empty();) {
      const auto head = input.varint();
      if (head == tag * 2 + 1) return input.bytes();
      input.skip(head % 2 == 1);
    }
    return {};
  }

  void parse(std::string_view& bytes) override {
    // No frame is shorter than four bytes, and here none needs more than three for its length.
    while (bytes.size() >= 4) {
      binary::Input input{bytes.substr(1)};
      const auto size = input.varint();
      if (input.rest().size() < size) return;
      const auto body = input.rest().substr(0, size);
      if (bytes[0] == kEvent) {
        accept(sized_field(body, kData).value_or(body));
      } else if (bytes[0] == kReply && !sized_field(body, kReplyError)) {
        --awaited_;
      } else {
        unexpected(body);
      }
      bytes = input.rest().substr(size);
    }
  }

  std::string fields_;
};

}  // namespace

std::unique_ptr<Client> connect_bin(const Options& options, std::size_t port) {
  return std::make_unique<BinClient>(options, port);
}

}  // namespace blaster::bench
