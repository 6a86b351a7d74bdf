#pragma once

#include "broker/cluster/subscribe/subscription.hpp"

namespace blaster {

class Downlink;

// The want of a node below, as this node serves it. Every committed entry goes down, seen dirty or
// not: the mirror there needs them all, and its own subscriptions know what they have shown.
class LinkSubscription final : public Subscription {
 public:
  static Result<std::unique_ptr<LinkSubscription>> open(NodeContext& node, Downlink& downlink,
                                                        WantFrame frame);
  LinkSubscription(NodeContext& node, Downlink& downlink, std::uint64_t id, Terms terms);

 private:
  void on_opened(Reader& reader) override;
  void on_entry(Reader& reader, const MessagePtr& entry, bool initial) override;
  void on_loss(Reader& reader, const Loss& loss) override;
  void on_progress(Reader& reader) override;
  void on_state(const State& state) override;
  void on_log_gone(const std::string& log, const std::optional<std::string>& domain,
                   Seq position) override;
  void on_ended(const Error& error) override;
  bool show_dirty(const MessagePtr& message, bool new_run) override;
  void dirty_decided(const Origin& through) override;
  void dirty_refuted(DirtyView& view, const DirtyView::Shown& shown) override {
    view.settle(shown);
  }

  Downlink& downlink_;
  std::uint64_t want_;
};

}  // namespace blaster
