#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

namespace tickgraph::cpu {

/// A place in a team. Index 0 is the thread whose run the team works on.
struct Seat {
  int team = 0;
  int index = 0;

  bool operator==(const Seat&) const = default;
};

/// Which worker of a pool helps which team. Every thread works that out for itself, so no lock is needed.
///
/// The teams get equal numbers of workers, and those left over go round from one turn to the next. Workers
/// sit out if they and the teams' own threads would be more than the cores.
struct Seating {
  static constexpr int kMostTeams = 32;

  /// A bit for each team.
  uint32_t open_teams = 0;
  uint32_t turn = 0;
  int workers = 0;
  int cores = 0;

  bool operator==(const Seating&) const = default;

  /// With the team's own thread.
  int team_size(int team) const { return 1 + each() + (place_in_turn(team) < helpers() % teams() ? 1 : 0); }

  std::optional<Seat> seat_of(int worker) const {
    if (open_teams == 0 || worker >= helpers()) return std::nullopt;
    const int index = 1 + worker / teams();
    uint32_t later = open_teams;
    for (int rank = (worker + (index > each() ? shift() : 0)) % teams(); rank > 0; --rank) later &= later - 1;
    return Seat{std::countr_zero(later), index};
  }

  int worker_in(Seat seat) const {
    return (seat.index - 1) * teams() + (seat.index > each() ? place_in_turn(seat.team) : rank_of(seat.team));
  }

 private:
  int teams() const { return std::popcount(open_teams); }
  int helpers() const { return std::clamp(cores - teams(), 0, workers); }
  int each() const { return helpers() / teams(); }
  int shift() const { return static_cast<int>(turn % teams()); }
  int rank_of(int team) const { return std::popcount(open_teams & ((1U << team) - 1)); }
  int place_in_turn(int team) const { return (rank_of(team) + teams() - shift()) % teams(); }
};

}  // namespace tickgraph::cpu
