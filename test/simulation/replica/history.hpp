#pragma once

#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "broker/base/disk.hpp"

namespace blaster::test {

class BrokenPromise : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Contents = std::map<std::string, std::string, std::less<>>;

std::string key_in(const std::string& domain, const std::string& name);
Contents contents_of(const RecordSource& records, const std::string& domain);

// Every write that any leader tried, as a tree: each was made on top of the one that its leader's
// records showed. The committed ones must lie on one path. Checks throw BrokenPromise.
class History {
 public:
  using Write = std::size_t;  // 0 is the records that the group began with.

  explicit History(std::uint64_t seed) : random_{seed}, writes_(1) {}

  // Some records of a domain, from before the group.
  Contents seed_domain(const std::string& domain, int count);

  // Fills `batch` with puts, erasures and cleared ranges in domains A and B.
  Write begin_write(Write parent, WriteBatch& batch);
  void committed(Write write);
  Write last_committed() const { return last_committed_; }
  std::size_t commits() const { return commits_; }

  // The write that the records show, which they must show exactly.
  Write recognise(const RecordSource& records) const;
  bool includes(Write later, Write earlier) const;
  // A store has the write, in its records or in its log.
  bool is_stored(Write write, const Contents& store) const;

 private:
  struct Version {
    Write parent = 0;
    Contents contents;
  };

  std::mt19937_64 random_;
  std::vector<Version> writes_;
  Write last_committed_ = 0;
  std::size_t commits_ = 0;
};

}  // namespace blaster::test
