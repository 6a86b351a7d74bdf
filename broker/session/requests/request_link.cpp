#include "broker/session/requests/request_link.hpp"

#include "broker/session/groups/group_link.hpp"
#include "broker/subscribe/interest_client.hpp"
#include "broker/subscribe/interest_server.hpp"
#include "client/wire/json_string.hpp"

namespace blaster {
namespace {

constexpr std::size_t kWaitingAnswerBytes = 64 * kMiB;

std::uint64_t pack_address(const RequestAddress& address) {
  return address.member != 0 ? address.member * 2 + 1 : address.channel * 2;
}

RequestAddress unpack_address(std::uint64_t packed) {
  return packed % 2 == 1 ? RequestAddress{.member = packed / 2} : RequestAddress{packed / 2};
}

// What is malformed must end the link, and not come to light at the asker.
void require_well_formed(const Response& response) {
  for_each_header(unpack_extras(response.extras).headers, [](auto /*name*/, auto /*value*/) {});
  if (!response.escaped) return;
  const auto end = json::scan_body(response.data);
  if (!end.valid || end.size != response.data.size()) {
    throw binary::Malformed{"an answer's payload is no JSON string"};
  }
}

}  // namespace

RequestLink::RequestLink(SessionContext& node, Link& link)
    : Asker{*node.requests}, node_{node}, link_{link} {
  SendQueue::Sender& sender = *this;
  outgoing_.emplace(link, Flow::call, sender);
  large_answers_.emplace(link, Flow::call, sender);
  link.service<InterestServer>().pass_requests = [this](std::uint64_t channel, const Slice& run) {
    requests_.pass(run, *this, {.channel = channel});
  };
  link.service<GroupLink>().pass_requests = [this](std::uint64_t member, const Slice& run) {
    requests_.pass(run, *this, {.member = member});
  };
}

void RequestLink::send(Slice requests, RequestAddress address) {
  outgoing_.value().push(FrameKind::request, pack_address(address), std::move(requests));
}

void RequestLink::send_frame(FrameKind kind, std::uint64_t id, Slice& requests) {
  link_.send_with(kind, [&](std::string& out) {
    binary::put_varint(out, id);
    out.append(encoder_.encode(requests, link_.fast()));
  });
}

void RequestLink::emptied() { requests_.drained(); }

// It must not overtake the requests.
void RequestLink::cancel_ticket(std::uint64_t ticket, std::uint32_t count) {
  if (!outgoing_) return;
  outgoing_->push(FrameKind::response,
                  Response{.ticket = ticket, .number = count, .cancels = true});
}

void RequestLink::respond(const Response& response, const std::string& /*id*/) {
  const auto bytes = response.data.size() + response.extras.size();
  if (bytes < Link::kLeastPieceBytes) return link_.send(FrameKind::response, response);
  auto& queue = large_answers_.value();
  if (queue.empty()) answer_bytes_ = 0;
  if (answer_bytes_ < kWaitingAnswerBytes) {
    answer_bytes_ += bytes;
    return queue.push(FrameKind::response, response);
  }
  const Error dropped{Code::timeout, "the request was answered, but too many answers wait for " +
                                         node_.self() + "'s link to " + link_.peer() +
                                         "; ask for less at a time"};
  link_.send(FrameKind::response,
             Response{.ticket = response.ticket, .number = response.number, .error = dropped});
}

void RequestLink::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::request) return take_requests(body);
  const auto response = binary::decode<Response>(body.rest());
  if (response.cancels) return cancel(response.ticket, response.number);
  require_well_formed(response);
  requests_.respond(this, response);
}

void RequestLink::take_requests(binary::Input body) {
  const auto address = unpack_address(body.varint());
  const auto requests = decoder_.decode(body);
  if (requests.envelope->op != Op::request || requests.write_id.number == 0 || requests.seq != 0) {
    throw binary::Malformed{"a request has no ticket, or is none"};
  }
  requests_.take(*this, requests, kLongestRequestWait, [&](const Slice& all) {
    address.channel == 0 && address.member == 0 ? hand_up(all) : hand_down(all, address);
  });
}

void RequestLink::hand_down(const Slice& requests, RequestAddress address) {
  if (auto* membership = link_.service<GroupLink>().placed(address.member)) {
    return membership->member().ask(requests);
  }
  auto* mirror = link_.service<InterestClient>().mirror_of(address.channel);
  if (mirror != nullptr && mirror->domain() == requests.envelope->domain) {
    mirror->offer_requests(requests);
  }
}

void RequestLink::hand_up(Slice requests) {
  if (routed_.first != requests.envelope) {
    auto envelope = *requests.envelope;
    envelope.route.push_back(node_.self());
    routed_ = {requests.envelope, std::make_shared<const Envelope>(std::move(envelope))};
  }
  requests.envelope = routed_.second;
  const auto& domain = routed_.second->domain;
  const auto writable = node_.names(link_.peer(), Right::write, domain);
  while (!requests.empty()) {
    const auto run = requests.take(writable.all() ? requests.count : 1);
    const auto topic = run.front().topic;
    const auto fault =
        writable.all() ? Fault{} : node_.check(link_.peer(), Right::write, domain, topic);
    fault ? requests_.refuse(run, *fault) : requests_.route(run);
  }
}

void RequestLink::close() {
  lifetime_.renew();
  cancel_all();
  outgoing_.reset();
  large_answers_.reset();
  requests_.link_lost(*this,
                      {Code::timeout, "the link between " + node_.self() + " and " + link_.peer() +
                                          " broke, so the request may or may not have been "
                                          "seen; check, or try again"});
}

}  // namespace blaster
