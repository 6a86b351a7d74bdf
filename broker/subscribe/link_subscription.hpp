#pragma once

#include "broker/subscribe/subscription.hpp"

namespace blaster {

class Downlink;

// The interest of a node below, as this node serves it. Every committed entry goes down, seen dirty
// or not: the mirror there needs them all, and its own subscriptions know what they have shown.
class LinkSubscription final : public Subscription {
 public:
  static Result<std::unique_ptr<LinkSubscription>> open(NodeContext& node, Downlink& downlink,
                                                        InterestFrame frame);
  LinkSubscription(NodeContext& node, Downlink& downlink, std::uint64_t id, Options options);

 private:
  void on_opened(LogReader& reader) override;
  void on_entry(LogReader& reader, const MessagePtr& entry, bool initial) override;
  void on_gap(LogReader& reader, const Gap& gap) override;
  void on_progress(LogReader& reader) override;
  void on_state(const State& state) override;
  void on_log_gone(const std::string& log, const std::optional<std::string>& domain,
                   Seq position) override;
  void on_ended(const Error& error) override;
  bool show_dirty(const MessagePtr& message, bool new_run) override;
  void dirty_decided(const WriteId& through) override;
  void dirty_refuted(DirtyView& view, const DirtyView::Shown& shown) override {
    view.settle(shown);
  }

  Downlink& downlink_;
  std::uint64_t interest_;
};

}  // namespace blaster
