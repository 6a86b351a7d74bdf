#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <list>

#include "broker/routing/upstreams.hpp"
#include "broker/session/common/ports.hpp"

namespace blaster {

class RequestLink;

// What became of one request, for whoever handed it in. It borrows its text.
struct Response {
  std::uint64_t ticket = 0;
  std::uint64_t number = 0;
  std::string_view data;
  std::string_view extras;
  bool escaped = false;  // As in Body.
  Fault error;
  bool cancels = false;  // It goes the other way: the ticket's `number` requests need no answer.

  static void fields(auto& self, auto&& visit) {
    visit(1, "ticket", self.ticket);
    visit(2, "number", self.number);
    visit(3, "data", self.data);
    visit(4, "extras", self.extras);
    visit(5, "error", self.error);
    visit(6, "cancels", self.cancels);
    visit(7, "escaped", self.escaped);
  }
};

// Whom a request is for at the other end of a link. With neither, it is on its way to the master.
struct RequestAddress {
  std::uint64_t channel = 0;  // The readers of an interest's mirror.
  std::uint64_t member = 0;   // Of a consumer group.
};

// The `request`s that wait for an answer at this node. They go up to the domain's master, and from
// there to whoever reads their topics, as messages do. Answers go back the same way.
//
// A slice of requests is a batch, whose write ids are a random key and the numbers from 1. Each run
// of it that is handed on gets a ticket of the same form, so that a receiver can answer only what
// it was given. A request fails before its time once nobody has seen it and every link has
// declined it.
class Requests {
  struct Batch;

 public:
  // A client's connection, or a link. Its requests end with it.
  class Asker {
   public:
    explicit Asker(Requests& requests);
    virtual ~Asker();
    Asker(const Asker&) = delete;
    Asker& operator=(const Asker&) = delete;

   protected:
    virtual void respond(const Response& response, const std::string& id) = 0;
    void cancel(std::uint64_t ticket, std::uint64_t count);
    void cancel_all();
    std::size_t open_bytes() const { return bytes_; }

    Requests& requests_;

   private:
    friend class Requests;
    std::list<Batch> batches_;
    std::size_t bytes_ = 0;
  };

  explicit Requests(RoutingContext& node) : node_{node} {}

  // Opens a batch of requests that bear the asker's ticket. `hand_on` is given it under its key,
  // and may make the next four calls with runs of that.
  void take(Asker& asker, Slice requests, Millis wait,
            absl::FunctionRef<void(const Slice&)> hand_on);
  void route(Slice requests);
  // `sub` must last as long as `subscription`.
  void show(const Slice& run, ClientSink& client, const std::string& sub,
            const Lifetime& subscription);
  void pass(const Slice& run, RequestLink& link, RequestAddress address);
  void refuse(const Slice& run, const Error& reason);

  // From that link or, with none, from a client. Returns whether the request was waiting for it.
  bool respond(const RequestLink* link, const Response& response);
  void drained() {
    if (!lines_.empty()) line_timer_.soon();
  }
  void link_lost(const RequestLink& link, const Error& reason);

  // For one connection at a time, so that a request allocates little.
  BlockBuilder gathered;

 private:
  struct Open {
    std::string id;
    std::uint32_t awaited = 1;  // Links that have it, lines that it waits in, and take().
    bool seen = false;          // By a subscriber here.
    bool troubled = false;      // The batch's `problem` is its error.
    bool done = false;
  };
  struct Batch {
    Batch(Requests& requests, Asker& from)
        : asker{from}, timer{requests.node_.loop, [this, &requests] {
                               requests.time_out(*this);
                             }} {}

    Asker& asker;
    std::list<Batch>::iterator place;
    WriteId origin;  // Of its first, as the asker numbers them. A ticket may come in parts.
    std::uint64_t key = 0;
    std::vector<Open> open;
    std::size_t left = 0;
    std::size_t bytes = 0;
    Fault problem;
    absl::InlinedVector<std::uint64_t, 2> tickets;
    Timer timer;
  };
  struct Ticket {
    Batch* batch = nullptr;
    std::uint32_t from = 0;
    std::uint32_t count = 0;
    RequestLink* link = nullptr;
    std::uint32_t responses = 0;  // From the link.
  };
  // A run that waits until its receiver has room.
  struct Delayed {
    Slice run;
    std::weak_ptr<const void> receiver;
    std::function<bool()> congested;
    std::function<void(const Slice&)> send;
  };
  struct Line {
    const void* connection = nullptr;
    std::list<Delayed> runs;
    std::size_t bytes = 0;
  };

  Batch* batch_of(const Slice& run) const { return find_or_default(batches_, run.write_id.stream); }
  static std::span<Open> open_of(Batch& batch, const Slice& run) {
    return std::span{batch.open}.subspan(run.write_id.number - 1, run.count);
  }
  Fault send(const Slice& run, const Upstream& upstream);
  void deliver(Slice run, ClientSink& client, std::string_view sub);
  void transmit(Slice run, RequestLink& link, RequestAddress address);
  void add_ticket(std::uint64_t key, const Ticket& ticket);
  void delay(const void* connection, Delayed delayed);
  void serve_lines();
  bool serve_first(Line& line);

  static void note_problem(Batch& batch, Open& open, const Error& problem);
  static void stop_awaiting(Batch& batch, std::span<Open> some);
  static void finish(Batch& batch, Open& open, Response response);
  void time_out(Batch& batch);
  void close_if_done(Batch& batch);
  void close(Batch& batch);

  RoutingContext& node_;
  absl::flat_hash_map<std::uint64_t, Batch*> batches_;
  absl::flat_hash_map<std::uint64_t, Ticket> tickets_;
  std::size_t bytes_ = 0;
  std::list<Line> lines_;
  absl::flat_hash_map<const void*, Line*> line_of_;
  std::size_t delayed_bytes_ = 0;
  Timer line_timer_{node_.loop, [this] { serve_lines(); }};
};

}  // namespace blaster
