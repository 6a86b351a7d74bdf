#pragma once

#include <absl/functional/function_ref.h>

#include "broker/gateway/xmlblaster/foreign/messages.hpp"
#include "broker/gateway/xmlblaster/foreign/subscriber.hpp"
#include "broker/link/link.hpp"
#include "broker/link/message_codec.hpp"
#include "broker/routing/router.hpp"

namespace blaster::xmlblaster {

// Serves this node's interests from an xmlBlaster node: each key is one subscription there, and its
// initial values are a `get`. Updates go into the log, and are answered once that has shown them to
// all the interests that select them.
class ForeignInterests final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::interest, FrameKind::drop_interest};
  ForeignInterests(ForeignState& state, Link& link);
  ~ForeignInterests() override { state_.on_entry = nullptr; }

  void take_update(const Frame& frame);
  Result<LogPage> read(const Request& request, const Selector& selector, const LogQuery& query);

 private:
  struct Served {
    std::uint64_t id = 0;
    DomainScope scope;
    Selector selector;
    std::string key;
    std::map<std::string, std::uint64_t> channels;  // By domain.
    bool placed = false;
    std::int64_t values_nanos = 0;  // Updates up to here are older than its initial values.
  };
  struct HeldUpdate {
    std::string id;  // Empty if it wants no answer.
    // At least one. Those that cannot be read are empty.
    std::vector<std::optional<ForeignMessage>> messages;
  };

  void receive(FrameKind kind, binary::Input body) override;
  void drained() override { log_held(); }

  void add(const InterestFrame& frame);
  void remove(std::uint64_t id);
  void refuse(std::uint64_t id, const Error& error);
  void unsubscribe_unused();

  void start(const InterestFrame& frame, bool is_new);
  bool resume(Served& served, const Position& position);
  void send_values(Served& served, std::vector<ForeignMessage> values, bool from_now);
  void finish_placing(std::uint64_t id);
  bool is_on_its_way(const Served& served, const ForeignMessage& value) const;

  void log_held();
  void add_to_log(const ForeignMessage& message);
  void lose_update();
  void show(const Slice& entry, std::int64_t nanos);
  void send_marks();

  Names domains_of(const Served& served) const;
  std::optional<Seq> covered_from(const std::string& domain, const Selector& selector);
  // Visits the interests that name the topic, and those that name none.
  void visit_served(std::string_view topic, absl::FunctionRef<void(Served&)> visit);
  std::uint64_t open_channel(Served& served, const std::string& domain);
  void send_entries(FrameKind kind, std::uint64_t channel, Slice entries);

  ForeignState& state_;
  Link& link_;
  Loop& loop_ = state_.context.loop;
  const Instant linked_ = loop_.now();
  ForeignSubscriber subscriber_{state_};
  std::map<std::uint64_t, Served> served_;
  std::set<std::pair<std::string, std::uint64_t>> by_topic_;  // Under "" if it names none.
  std::uint64_t last_channel_ = 0;
  std::size_t placing_ = 0;
  std::deque<HeldUpdate> held_;
  DeliveryEncoder encoder_;
  Timer pause_{loop_, [this] { log_held(); }};  // While it is armed, updates are held.
  Timer marking_{loop_, [this] { send_marks(); }};
  Timer tidying_{loop_, [this] { unsubscribe_unused(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
