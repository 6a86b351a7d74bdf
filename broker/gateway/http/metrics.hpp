#pragma once

#include <array>
#include <functional>
#include <vector>

#include "broker/gateway/http/one_shot_request.hpp"

namespace blaster {

class Network;

constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// Gathers what `status` and `list` tell a user, as Prometheus text. Destroying it abandons that.
class MetricsScrape {
 public:
  // Clients choose the names, so only this many domains, and of each other kind, get series.
  static constexpr std::size_t kMaxDomains = 100;
  static constexpr std::size_t kMaxListed = 1000;

  struct Listed {
    std::string domain;
    Item item;
  };

  // `done` is called on a later turn, and may destroy the scrape.
  MetricsScrape(Network& network, Login login, std::function<void(Result<std::string>)> done);

 private:
  static constexpr std::array<std::string_view, 3> kKinds{"queues", "durables", "groups"};

  void list_next();
  std::string render() const;

  Network& network_;
  Login login_;
  std::function<void(Result<std::string>)> done_;
  Reply status_;
  std::vector<DomainStatus> domains_;
  std::size_t asked_ = 0;
  std::array<std::vector<Listed>, kKinds.size()> listed_;
  bool truncated_ = false;
  std::unique_ptr<OneShotRequest> call_;
};

}  // namespace blaster
