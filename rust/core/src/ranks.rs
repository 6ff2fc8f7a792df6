//! Prentice's (1979) rank scores of counts over size factors, within blocks of samples.

use rand::RngExt;
use rand_distr::Binomial;

use crate::error::require;
use crate::random::{Stream, stream};
use crate::{Counts, Job, Result};

/// From this count up, dividing by depth is as good as thinning.
const SMALL_COUNT: f64 = 10.;
/// Up to this many reads are thinned one by one.
const FEW_READS: f64 = 12.;

/// Which samples are ranked together, and what their counts are divided by.
#[derive(Clone, Copy)]
pub struct Blocks<'a> {
    /// The samples of each block in turn. Scores come in this order.
    pub samples: &'a [i64],
    /// Where each block ends among those.
    pub ends: &'a [i64],
    /// A size factor for each sample, or features by samples.
    pub sizes: &'a [f64],
}

/// Keeps a share of each sample's reads, several times over.
#[derive(Clone, Copy)]
pub struct Thinning<'a> {
    pub shares: &'a [f64],
    pub repeats: usize,
    /// Of each feature's random stream.
    pub keys: &'a [u64],
    pub seed: u64,
}

/// For each feature: the centred mid-ranks, over the block's size plus one, of the thinning with
/// the fewest ties; and then, with `thinning`, their average over all.
pub fn scores(
    counts: &Counts,
    blocks: Blocks,
    thinning: Option<Thinning>,
    job: &Job,
) -> Result<Vec<f64>> {
    let (features, n, width) = (counts.features(), counts.samples(), blocks.samples.len());
    let valid = blocks.samples.iter().all(|&sample| (sample as usize) < n)
        && blocks.ends.is_sorted()
        && blocks.ends.first().is_some_and(|&end| end > 0)
        && blocks.ends.last() == Some(&(width as i64))
        && [n, features * n].contains(&blocks.sizes.len());
    require(valid, "the blocks do not match the table")?;
    let fits = |own: Thinning| own.shares.len() == n && own.keys.len() == features;
    require(thinning.is_none_or(fits), "the thinning does not match the table")?;
    let buffers = || (vec![0.; n], Vec::new(), vec![0.; width]);
    let rows = job.map(features, buffers, |(row, sorted, trial), feature| {
        row.fill(0.);
        counts.visit(feature, |sample, count| row[sample] = count);
        let sizes = &blocks.sizes[feature * n % blocks.sizes.len()..][..n];
        let mut found = vec![0.; width];
        let Some(thinning) = thinning.filter(|_| row.iter().any(|&y| y < SMALL_COUNT)) else {
            rank(blocks, |i| row[i] / sizes[i], sorted, &mut found);
            return Ok(found.repeat(1 + usize::from(thinning.is_some())));
        };
        let mut stream = stream(thinning.seed, &[thinning.keys[feature]]);
        let (mut average, mut widest) = (vec![0.; width], -1.);
        for _ in 0..thinning.repeats {
            let rate = |i: usize| {
                let share = thinning.shares[i];
                thin(row[i], share, &mut stream) / (sizes[i] * share)
            };
            rank(blocks, rate, sorted, trial);
            let mut spread = 0.;
            for (sum, &score) in average.iter_mut().zip(&*trial) {
                *sum += score / thinning.repeats as f64;
                spread += score * score;
            }
            if spread > widest + 1e-9 {
                widest = spread;
                found.copy_from_slice(trial);
            }
        }
        Ok([found, average].concat())
    })?;
    Ok(rows.concat())
}

fn thin(count: f64, share: f64, stream: &mut Stream) -> f64 {
    if share >= 1. || count == 0. {
        count
    } else if count <= FEW_READS {
        (0..count as usize).filter(|_| stream.random::<f64>() < share).count() as f64
    } else {
        Binomial::new(count as u64, share).map_or(count, |kept| stream.sample(kept) as f64)
    }
}

/// Writes the scores of each sample's `value`, which is not negative. Zeros need no sorting.
fn rank(
    blocks: Blocks,
    mut value: impl FnMut(usize) -> f64,
    sorted: &mut Vec<(u64, usize)>,
    scores: &mut [f64],
) {
    let mut start = 0;
    for &end in blocks.ends {
        let (samples, scores) = (&blocks.samples[start..end as usize], &mut scores[start..]);
        let size = samples.len();
        let score = |below: usize, ties: usize| {
            (below as f64 + (ties as f64 - size as f64) / 2.) / (size + 1) as f64
        };
        sorted.clear();
        for (place, &sample) in samples.iter().enumerate() {
            let own = value(sample as usize);
            sorted.extend((own > 0.).then_some((own.to_bits(), place)));
        }
        sorted.sort_unstable_by_key(|&(bits, _)| bits);
        let mut below = size - sorted.len();
        scores[..size].fill(score(0, below));
        for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|&(_, place)| scores[place] = score(below, tied.len()));
            below += tied.len();
        }
        start += size;
    }
}
