// blaster.bin, with the tags of requirements/protocol.md.

#include "client/wire/binary.hpp"
#include "client/wire/op.hpp"
#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class BinClient final : public Client {
 public:
  BinClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::binary, "blaster.bin"} {}

  void ping() override {
    frame_ += request(Op::ping, sized(kId, "0"));
    ++awaited_;
  }

  void subscribe(std::string_view topic, bool wildcard) override {
    frame_ += request(Op::subscribe, sized(kId, "0") + sized(kDomain, options_.domain) +
                                         sized(kTopic, concat(topic, wildcard ? "/#" : "")) +
                                         sized(kSub, std::to_string(++subscriptions_)));
    ++awaited_;
  }

 private:
  enum Kind : char { kRequest = 1, kReply = 2, kEvent = 3 };
  enum Tag : std::uint64_t {
    kOp = 1,
    kId = 2,
    kDomain = 3,
    kTopic = 4,
    kData = 5,
    kPersistent = 9,
    kSub = 15,
    kReplyError = 2
  };

  static std::string number(Tag tag, std::uint64_t value) {
    std::string field;
    binary::put_varint(field, tag * 2);
    binary::put_varint(field, value);
    return field;
  }

  static std::string sized(Tag tag, std::string_view bytes) {
    std::string field;
    binary::put_varint(field, tag * 2 + 1);
    binary::put_bytes(field, bytes);
    return field;
  }

  static std::string request(Op op, const std::string& fields) {
    std::string frame{kRequest};
    binary::put_bytes(frame, number(kOp, static_cast<std::uint64_t>(op)) + fields);
    return frame;
  }

  std::string encode_publish(const Shape& shape) const override {
    std::string fields;
    if (confirms()) {
      fields = sized(kId, concat("1", Stencil::kSerial)) + number(kPersistent, options_.persistent);
    }
    if (!options_.domain.empty()) fields += sized(kDomain, options_.domain);
    return request(Op::publish, fields + sized(kTopic, shape.topic) + sized(kData, shape.payload));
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
        accept_message(sized_field(body, kTopic).value_or(""),
                       sized_field(body, kData).value_or(body));
      } else if (bytes[0] == kReply && !sized_field(body, kReplyError)) {
        --awaited_;
      } else {
        unexpected(body);
      }
      bytes = input.rest().substr(size);
    }
  }

  std::size_t subscriptions_ = 0;
};

}  // namespace

std::unique_ptr<Client> connect_bin(const Options& options, const Traffic& traffic,
                                    std::size_t port) {
  return std::make_unique<BinClient>(options, traffic, port);
}

}  // namespace blaster::bench
