// Pools over any windows: global, large or adaptive. A TEAM of threads shares each window.
// Where windows are too few to fill the GPU, a SPLIT launch gives each to several blocks, and a
// MERGE launch joins their partial results in a fixed order.

#include <results.cuh>

enum Stage { WHOLE, SPLIT, MERGE };

constexpr int TEAMS = BLOCK / TEAM, WARP = 32;
static_assert(sizeof(Reducer) <= REDUCER_BYTES, "the plan's scratch must hold every Reducer");

// A window's threads form a grid: `across` along the last axis, by `down` rows.
struct Sharing {
    Divisor across;
    Index down, parts;
};

DEVICE void reduce_share(Reducer (&tile)[PACK], const In* image, const Geometry& g,
                         const Place& place, const Sharing& sharing, Index member,
                         const Options& options) {
    Taps taps[RANK];
    Index rows = 1;
#pragma unroll
    for (int d = 0; d < RANK; d++) {
        taps[d] = data_taps(g.axis(d), place.at[d]);
        if (taps[d].count == 0) return;
        if (d < LAST) rows *= taps[d].count;
    }
    const Origin<In> origin(image + image_offset(g, place, 0), g.cells);
    const Index first_tap = sharing.across.peel(member) * LOAD_WIDTH;
    for (Index row = member; row < rows; row += sharing.down) {
        Index at[RANK], rest = row;
        at[LAST] = taps[LAST].first;
#pragma unroll
        for (int d = LAST - 1; d >= 0; d--) {
            at[d] = taps[d].first + (d ? rest % taps[d].count : rest) * g.axes[d].dilation.value;
            if (d) rest /= taps[d].count;
        }
        const Index first_cell = flat_cell(g, at);
#pragma unroll(UNROLLED_LOADS)
        for (Index tap = first_tap; tap < taps[LAST].count;
             tap += sharing.across.value * LOAD_WIDTH) {
            const Index cell = first_cell + tap * g.axes[LAST].dilation.value;
            In items[LOAD_WIDTH * PACK];
            origin.read<LOAD_WIDTH>(items, 0, cell * g.step());
#pragma unroll
            for (int i = 0; i < LOAD_WIDTH * PACK; i++) {
                const auto one = Reducer::of(convert<Value>(items[i]), cell + i / PACK, options);
                tile[i % PACK] = tile[i % PACK].then(one, options);
            }
        }
    }
}

// Returns the Reducer of the thread whose number differs from this one's in the bit `distance`.
DEVICE Reducer exchange(const Reducer& own, int distance) {
    constexpr int WORDS = sizeof(Reducer) / sizeof(unsigned);
    __shared__ unsigned posted[WORDS][BLOCK];
    unsigned words[WORDS];
    memcpy(words, &own, sizeof words);
    if (distance < WARP) {
#pragma unroll
        for (int i = 0; i < WORDS; i++) words[i] = __shfl_xor_sync(~0u, words[i], distance);
    } else {
#pragma unroll
        for (int i = 0; i < WORDS; i++) posted[i][threadIdx.x] = words[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < WORDS; i++) words[i] = posted[i][threadIdx.x ^ distance];
        __syncthreads();
    }
    Reducer other;
    memcpy(&other, words, sizeof other);
    return other;
}

KERNEL pool_team(const In* __restrict__ image, Reducer* __restrict__ partials,
                 Out* __restrict__ pooled, i64* __restrict__ indices, Geometry g, Sharing sharing,
                 Options options) {
    // If INTERLEAVED, neighbouring threads take neighbouring channels rather than taps.
    const int member = INTERLEAVED ? threadIdx.x / TEAMS : threadIdx.x % TEAM;
    const int team = INTERLEAVED ? threadIdx.x % TEAMS : threadIdx.x / TEAM;
    const Index item = Index(blockIdx.x) * TEAMS + team;
    // Spare threads cannot leave yet: every thread of a block takes part in each exchange.
    const bool spare = item >= g.items;
    const Place place = place_of(g, spare ? 0 : item);
    Reducer tile[PACK];
    if constexpr (STAGE == MERGE) {
        for (Index part = member; part < sharing.parts && !spare; part += TEAM) {
#pragma unroll
            for (int lane = 0; lane < PACK; lane++)
                tile[lane] =
                    tile[lane].with(partials[(part * g.items + item) * PACK + lane], options);
        }
    } else if (!spare) {
        reduce_share(tile, image, g, place, sharing, Index(blockIdx.y) * TEAM + member, options);
    }
#pragma unroll
    for (int apart = 1; apart < TEAM; apart *= 2) {
        const int distance = INTERLEAVED ? apart * TEAMS : apart;
#pragma unroll
        for (int lane = 0; lane < PACK; lane++)
            tile[lane] = tile[lane].with(exchange(tile[lane], distance), options);
    }
    if (spare || member) return;
    if constexpr (STAGE == SPLIT) {
#pragma unroll
        for (int lane = 0; lane < PACK; lane++)
            partials[(Index(blockIdx.y) * g.items + item) * PACK + lane] = tile[lane];
    } else {
        store_results(pooled, indices, g, place, tile, options);
    }
}
