#pragma once

#include <functional>
#include <vector>

#include "broker/gateway/http/one_shot_request.hpp"

namespace blaster {

class Network;

constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// Gathers what `status` and `list` tell a user, as Prometheus text. Destroying it abandons that.
class MetricsScrape {
 public:
  // Clients choose the names of domains and queues, so only this many get series of their own.
  static constexpr std::size_t kMaxDomains = 100;
  static constexpr std::size_t kMaxQueues = 1000;

  // `done` is called on a later turn, and may destroy the scrape.
  MetricsScrape(Network& network, Login login, std::function<void(Result<std::string>)> done);

 private:
  struct Queue {
    std::string domain;
    Item counts;
  };

  void list_next_domain();
  std::string render() const;

  Network& network_;
  Login login_;
  std::function<void(Result<std::string>)> done_;
  Reply status_;
  std::vector<DomainStatus> domains_;
  std::size_t listed_ = 0;
  std::vector<Queue> queues_;
  bool truncated_ = false;
  std::unique_ptr<OneShotRequest> call_;
};

}  // namespace blaster
