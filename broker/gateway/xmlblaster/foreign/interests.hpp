#pragma once

#include <map>
#include <set>

#include "broker/gateway/xmlblaster/foreign/messages.hpp"
#include "broker/gateway/xmlblaster/foreign/receipts.hpp"
#include "broker/gateway/xmlblaster/foreign/state.hpp"
#include "broker/link/link.hpp"
#include "broker/link/message_codec.hpp"
#include "broker/log/log_page.hpp"
#include "broker/routing/router.hpp"

namespace blaster::xmlblaster {

// Serves this node's interests from an xmlBlaster node: each key is one subscription there, and its
// initial values are a `get`. That node sends a message once however many subscriptions match, so
// each update is held against all interests.
class ForeignInterests final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::interest, FrameKind::drop_interest};
  ForeignInterests(ForeignState& state, Link& link);

  void take_update(const Frame& frame);
  // A dirty read that the other node has taken, and does not send back.
  void echo(Slice write) { pass_on({.entry = std::move(write)}); }
  Result<LogPage> read(const Request& request, const Selector& selector, const LogQuery& query);

 private:
  struct Served {
    DomainScope scope;
    Selector selector;
    std::string key;
    std::map<std::string, std::uint64_t> channels;  // By domain.
    bool placed = false;
    std::int64_t values_nanos = 0;  // Updates up to here are older than its initial values.
  };
  struct HeldUpdate {
    std::string id;  // Empty if it wants no answer.
    std::vector<ForeignMessage> messages;
  };

  void receive(FrameKind kind, binary::Input body) override;
  void drained() override { pass_on_held(); }

  void subscribe(const InterestFrame& frame);
  void add_subscription(const std::string& key, bool initial,
                        std::function<void(const Fault&)> done);
  void subscribe_again(const Message& erasure);
  void read_values(const InterestFrame& frame);
  void place(const InterestFrame& frame, std::vector<ForeignMessage> values);
  void refuse(std::uint64_t id, const Error& error);
  void unsubscribe_unused();
  void unsubscribe(const std::string& id);

  ForeignState::NumberedUpdates& log_of(const std::string& domain);
  std::uint64_t open_channel(std::uint64_t id, Served& served, const std::string& domain);
  void resume(std::uint64_t id, Served& served, const Position& position);
  bool selects(const Served& served, const ForeignMessage& message) const;
  bool is_on_its_way(const ForeignMessage& value) const;
  void pass_on_held();
  void pass_on(ForeignMessage message);
  void keep(ForeignState::NumberedUpdates& log, const Slice& entry);
  void send_entries(FrameKind kind, std::uint64_t channel, Slice entries);

  ForeignState& state_;
  Link& link_;
  std::map<std::uint64_t, Served> served_;
  std::uint64_t last_channel_ = 0;
  std::size_t placing_ = 0;
  std::deque<HeldUpdate> held_;
  std::set<std::string> unsubscribing_;
  DeliveryEncoder encoder_;
  ForeignReceipts receipts_{state_.context};
  Timer settling_{state_.context.loop, [this] { pass_on_held(); }};
  Timer tidying_{state_.context.loop, [this] { unsubscribe_unused(); }};
  Lifetime lifetime_;
};

// The messages in the answer to a `get`. Those that cannot be read are logged and left out.
std::vector<ForeignMessage> messages_in(ForeignState& state, std::string_view body);

}  // namespace blaster::xmlblaster
