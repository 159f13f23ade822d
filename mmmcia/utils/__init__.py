"""What every other room needs: errors, limits, files, images and progress."""
