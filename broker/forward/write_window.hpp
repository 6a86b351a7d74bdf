#pragma once

#include <algorithm>
#include <deque>

#include "broker/log/slice.hpp"

namespace blaster {

// One stream's writes that wait for the master's word, by rising number. A Part has a Slice
// `writes` and a flag `confirmed`, and is cut in two when only some of it is.
template <class Part>
class WriteWindow : public std::deque<Part> {
 public:
  // Of the first part that has this number or a later one.
  std::size_t index_of(std::uint64_t number) const {
    const auto before = [number](const Part& part) {
      return part.writes.last_write().number < number;
    };
    if (this->empty() || !before(this->front())) return 0;
    return std::partition_point(this->begin(), this->end(), before) - this->begin();
  }

  // The same, once no part has both this number and earlier ones.
  std::size_t cut_at(std::uint64_t number) {
    const auto index = index_of(number);
    if (index == this->size() || first_of(index) >= number) return index;
    auto earlier = (*this)[index];
    earlier.writes = (*this)[index].writes.take(number - first_of(index));
    this->insert(this->begin() + static_cast<std::ptrdiff_t>(index), std::move(earlier));
    return index + 1;
  }

  // Visits the parts that this confirms, with their distance from `number`.
  void confirm(std::uint64_t number, std::uint64_t count, auto&& visit) {
    cut_at(number + count);
    for (auto index = cut_at(number); index < this->size() && first_of(index) - number < count;
         ++index) {
      auto& part = (*this)[index];
      if (!std::exchange(part.confirmed, true)) visit(part, first_of(index) - number);
    }
  }

  // The rest of its part, from this write on. Empty unless that is here, and not confirmed.
  Slice unconfirmed_from(std::uint64_t number) const {
    const auto index = index_of(number);
    if (index == this->size() || first_of(index) > number || (*this)[index].confirmed) return {};
    auto rest = (*this)[index].writes;
    rest.take(number - first_of(index));
    return rest;
  }

  std::uint64_t first_of(std::size_t index) const { return (*this)[index].writes.write_id.number; }
};

}  // namespace blaster
